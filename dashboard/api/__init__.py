"""The HTTP API and Prometheus metrics. Each app owns its routes, and what they share is here."""
