"""Reading tables, arrays and images as people save them."""
