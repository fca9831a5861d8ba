"""The use cases. The command line, the web app and `import markscheme` are all faces of these."""
