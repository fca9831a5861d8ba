"""Terminal, Markdown, HTML and JUnit views of one result object."""
