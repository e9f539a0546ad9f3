"""Engines answer requests. Nothing here is public: models are named by a spec, as `hf:NAME`."""
