"""A real RabbitMQ, and the fixtures that use it."""
