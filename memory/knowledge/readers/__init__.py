"""A module for each format. Each gives what a reader of the page would say is there."""
