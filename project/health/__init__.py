"""Health checks, and alerts when their results change."""
