"""The Django project. Each app owns its models, logic, views and commands."""
