id: com.example.SHORT_NAME
name: "SHORT_NAME"
shortName: "SHORT_NAME" # the application's identity; it cannot change later
owner: OWNER # a group on the platform
sql: job.sql
size: S
vars: {min_amount: 100}
environments:
ENVIRONMENTS
