"""Text and tables, however they were saved. The library reads them too, so they lie here."""
