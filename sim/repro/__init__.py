"""From a log's reading to a scenario with the same symptom."""
