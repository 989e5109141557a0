"""The Nao in the room of the ADC paper: layouts, sensors, the task and a MuJoCo simulator."""
