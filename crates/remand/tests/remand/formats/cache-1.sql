PRAGMA application_id = 1380803425;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE turns (key BLOB NOT NULL UNIQUE, expires INTEGER NOT NULL, entry TEXT NOT NULL);
INSERT INTO "turns" VALUES(X'494CBBE817F93621B58607308A2BE57D0EAE7CEB381F65D62F425543E8DF9D4E',1798984466463,'{"model":"lab/small","turn":{"text":"{\"crew\": 4, \"parts\": [1, 3]}"},"accepted":["{\"crew\": 4, \"parts\": [1, 3]}",{"verdict":"pass","score":1.0,"engine":"deterministic","request_id":"req_66416983d1b14fcfabaed394093c","reasons":[],"findings":[],"checked":["basics","contains","not_contains","equals","one_of","regex","length","json","json_schema","required_fields","sum","no_secrets","grounding"]}],"release":"0.1.0","wire":null,"stored":{"secs_since_epoch":1798898066,"nanos_since_epoch":463559131}}');
CREATE INDEX turns_by_expiry ON turns (expires);
COMMIT;
