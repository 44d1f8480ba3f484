"""The views. Each is immutable: ``after`` gives the next one, and ``scene`` what to draw."""
