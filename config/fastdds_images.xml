<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS for a process that publishes images: 16 MB of shared memory, since the default 512 kB drops most frames.
     UDP stays enabled for other hosts. The short lease duration speeds up the discovery of a restarted node. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>hierpose_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
      <healthy_check_timeout_ms>100</healthy_check_timeout_ms>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>hierpose_udp</transport_id>
      <type>UDPv4</type>
      <maxInitialPeersRange>32</maxInitialPeersRange>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="hierpose" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>hierpose_shared_memory</transport_id>
        <transport_id>hierpose_udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <builtin>
        <discovery_config>
          <leaseDuration><sec>5</sec></leaseDuration>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
