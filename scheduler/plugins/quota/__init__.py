"""Teams' guarantees and limits, borrowing, and taking back what was lent."""
