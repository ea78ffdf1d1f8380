"""Running the models on arrays and on video."""
