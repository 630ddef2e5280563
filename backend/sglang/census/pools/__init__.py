"""The pools that every model has, each an object. A feature brings its own."""
