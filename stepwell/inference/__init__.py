"""Using a trained model: predicting, scoring and exporting. It may be someone else's."""
