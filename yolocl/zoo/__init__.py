"""The trained models that yolocl knows by name, and how their weights are fetched."""
