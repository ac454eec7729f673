"""A review as Markdown, HTML, JUnit or CSV."""
