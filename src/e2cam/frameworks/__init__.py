"""Teams from and to other libraries. Those are imported only when they are used."""
