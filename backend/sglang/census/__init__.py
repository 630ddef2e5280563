"""Read who holds which slots from SGLang's own structures, whichever release laid them out."""
