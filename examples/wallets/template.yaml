AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Wallets, on Tally and DynamoDB

Globals:
  Function:
    Runtime: nodejs24.x
    Architectures: [arm64]
    MemorySize: 512
    CodeUri: .
    Layers: [!Ref Tally]
    Environment:
      Variables:
        TALLY_STORE: !Sub dynamodb://${EventsTable}
        BALANCES_TABLE: !Ref BalancesTable

Resources:
  # The only record. It needs no `tally init`: the first function to start makes a store of it.
  EventsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: PK, AttributeType: S }
        - { AttributeName: SK, AttributeType: S }
      KeySchema:
        - { AttributeName: PK, KeyType: HASH }
        - { AttributeName: SK, KeyType: RANGE }
      StreamSpecification: { StreamViewType: KEYS_ONLY }
      DeletionProtectionEnabled: true
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }

  # The read model. An empty one is filled again from the events, so it needs no protection.
  BalancesTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: id, AttributeType: S }
      KeySchema:
        - { AttributeName: id, KeyType: HASH }

  Bus:
    Type: AWS::Events::EventBus
    Properties:
      Name: !Ref AWS::StackName

  Tally:
    Type: AWS::Serverless::LayerVersion
    Properties:
      ContentUri: tally-0.2.0-layer-node-arm64.zip

  StorePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - dynamodb:GetItem
              - dynamodb:BatchGetItem
              - dynamodb:Query
              - dynamodb:PutItem
              - dynamodb:UpdateItem
              - dynamodb:DeleteItem
              - dynamodb:BatchWriteItem
              - dynamodb:DescribeTable # these two only while the table is empty
              - dynamodb:Scan
            Resource: !GetAtt EventsTable.Arn

  HttpFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: esbuild
      BuildProperties:
        EntryPoints: [src/http-function.ts]
        Format: esm
        OutExtension: [.js=.mjs]
        Target: es2022
        External: [tally-store, "@aws-sdk/*"]
    Properties:
      Handler: http-function.handler
      Timeout: 20
      FunctionUrlConfig: { AuthType: AWS_IAM }
      Policies:
        - !Ref StorePolicy
        - Statement:
            - Effect: Allow
              Action: [dynamodb:GetItem]
              Resource: !GetAtt BalancesTable.Arn

  ProjectionFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: esbuild
      BuildProperties:
        EntryPoints: [src/projection-function.ts]
        Format: esm
        OutExtension: [.js=.mjs]
        Target: es2022
        External: [tally-store, "@aws-sdk/*"]
    Properties:
      Handler: projection-function.handler
      Timeout: 60
      Environment:
        Variables:
          EVENT_BUS: !Ref Bus
      Events:
        SafetyNet:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
      Policies:
        - !Ref StorePolicy
        - Statement:
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:UpdateItem]
              Resource: !GetAtt BalancesTable.Arn
            - Effect: Allow
              Action: [events:PutEvents]
              Resource: !GetAtt Bus.Arn
            - Effect: Allow
              Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator]
              Resource: !GetAtt EventsTable.StreamArn
            - Effect: Allow
              Action: [dynamodb:ListStreams] # which takes no resource
              Resource: "*"

  # Apart from the function, since SAM's own DynamoDB event would let it read every stream.
  Waking:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: !Ref ProjectionFunction
      EventSourceArn: !GetAtt EventsTable.StreamArn
      StartingPosition: TRIM_HORIZON
      BatchSize: 10000 # one run answers any number of records
      MaximumRetryAttempts: 2 # then the next append or the schedule tries again
      FilterCriteria:
        Filters:
          - Pattern: '{"dynamodb":{"Keys":{"PK":{"S":["_SEQ"]}}}}'

Outputs:
  Url:
    Value: !GetAtt HttpFunctionUrl.FunctionUrl
  Store:
    Value: !Sub dynamodb://${EventsTable}
