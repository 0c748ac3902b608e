"""The built-in tool source `github`, for issues and pull requests through GitHub's REST API."""
