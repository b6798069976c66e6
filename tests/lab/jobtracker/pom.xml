<?xml version="1.0" encoding="UTF-8"?>
<!-- Gathers Hadoop 0.20 or 1 for the lab. Needs -Dhadoop.version and -Dinto. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>hadoopwatch</groupId>
  <artifactId>lab-jobtracker</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-core</artifactId>
      <version>${hadoop.version}</version>
      <!-- A second, older JSP engine, which stops the web servers if it comes first on the class path. -->
      <exclusions>
        <exclusion><groupId>tomcat</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <!-- hadoop-core needs a logger and names none. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-reload4j</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
  <build>
    <directory>${into}/maven</directory>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
        <executions>
          <execution>
            <phase>package</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration><outputDirectory>${into}/lib</outputDirectory></configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
