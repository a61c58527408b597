"""What beat does, and when. Each job is one plain function of a lower package."""
