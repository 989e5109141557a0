<?xml version="1.0"?>
<robot name="NAO">
  <webots>
    <!-- The plugin reads these. The driver would disable them while they have no subscriber. -->
    <device reference="CameraTop" type="Camera"><ros><enabled>false</enabled></ros></device>
    <device reference="Sonar/Left" type="DistanceSensor"><ros><enabled>false</enabled></ros></device>
    <device reference="Sonar/Right" type="DistanceSensor"><ros><enabled>false</enabled></ros></device>
    <device reference="ranger" type="DistanceSensor"><ros><enabled>false</enabled></ros></device>
    <!-- Unused. A subscriber, such as the recorder, would make the driver render it. -->
    <device reference="CameraBottom" type="Camera"><ros><enabled>false</enabled></ros></device>
    <plugin type="ruleshield_webots.plugin.NaoPlugin"/>
  </webots>
</robot>
