"""What a caller can do, each thing once. Front ends only parse and render."""
