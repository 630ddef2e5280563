"""What clients add to a request, such as logprobs, and the timeouts that bound its stay."""
