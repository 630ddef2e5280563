"""Results as people and tools read them: terminal, JSON, JUnit and HTML."""
