"""The one road from a source to results: finding, decoding, batching, tiling and several devices."""
