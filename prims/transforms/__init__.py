"""The interpreters that record, batch and differentiate ops."""
