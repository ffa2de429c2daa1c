"""A model as ONNX files and a SavedModel that run without kerasrec and without Keras."""
