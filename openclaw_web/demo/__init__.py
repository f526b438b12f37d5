"""`serve --demo`: sample agents and a recorded gateway, played through the real pipeline in a throwaway home."""
