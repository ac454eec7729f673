"""JUnit, logs and skip lists in; reports and bundles out."""
