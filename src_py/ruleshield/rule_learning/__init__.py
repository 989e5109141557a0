"""Online learning of safety rules from failures, and the shield that adapts with them."""
