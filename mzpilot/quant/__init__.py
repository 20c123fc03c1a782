"""Reporter ions, AGC, isolation specificity and protein compositions."""
