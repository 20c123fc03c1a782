"""Features, training, evaluation and ONNX inference."""
