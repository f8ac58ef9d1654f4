"""Results as terminal text, JSON, HTML or plots."""
