"""The Crossroad domain: cross seven lanes of traffic (RDQ, section 9)."""
