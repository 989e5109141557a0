"""The Nao's room in Webots. The driver passes the robot to a plugin, so imports need no Webots."""
