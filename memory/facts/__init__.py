"""Facts: stating, correcting, forgetting, distilling and moving them."""
