"""Attribution of a robot's failures, and storage of the rules learned from them."""
