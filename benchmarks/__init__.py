"""Speed, memory and detection rates. See docs/performance.md."""
