"""Read who claims which slots from SGLang's own structures, whichever release laid them out."""
