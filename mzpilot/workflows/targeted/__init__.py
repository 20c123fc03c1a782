"""MRM and PRM injections: from traces to peak areas, verdicts, cohort tables and scores."""
