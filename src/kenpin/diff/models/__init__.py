"""Compare two builds of a project, model by model. Start at `all_models`."""
