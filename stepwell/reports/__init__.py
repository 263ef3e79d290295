"""Pictures and pages made from results. Loads no TensorFlow."""
