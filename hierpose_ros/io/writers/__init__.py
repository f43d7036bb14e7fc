"""Writers of results, bags and videos."""
