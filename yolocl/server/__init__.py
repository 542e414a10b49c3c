"""What yolocl serves over HTTP."""
