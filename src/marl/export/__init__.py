"""A checkpoint as ONNX models that Unity ML-Agents can load."""
