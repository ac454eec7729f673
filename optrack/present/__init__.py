"""Each thing's wording and rows, made once, and the writers of Markdown, HTML, JUnit, CSV and JSON."""
