"""Group-wise probabilistic atlases, and matching them to scans."""
