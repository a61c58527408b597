"""The policy assistant and the tools that crews use."""
